// Listens to Mocha's runner, beside the project's own reporter.
'use strict';
const { resolve } = require('path');
const report = require('./report.cjs');

function listen(runner, run) {
  const rows = [];
  const add = (test, outcome, error) => {
    const file = report.relative(test.file || (test.parent && test.parent.file));
    const name = [file, ...test.titlePath()].join(' > ');
    rows.push([name, outcome, '', file, error ? String(error.stack || error).slice(0, 4000) : '']);
  };
  runner.on('pass', (test) => add(test, 'passed'));
  runner.on('pending', (test) => add(test, 'skipped'));
  runner.on('fail', (test, error) => add(test, test.type === 'hook' ? 'unloaded' : 'failed', error));
  runner.prependListener('end', () => {
    run.rows = rows;
  });
}

exports.join = (folder) => {
  const loaded = require(folder);
  const { prototype } = loaded.Mocha || loaded;
  const { loadFilesAsync, run } = prototype;
  let claimed = null;

  function begin(mocha) {
    if (!process.env.TABILET_REPORTS) return;
    const ours = (claimed = {});
    report.claimRows(() => ours.rows);
    mocha.bail(false); // a known failure must not keep the other tests from running
    const setUp = [].concat(mocha.options.file || []).map((file) => resolve(file));
    if (report.only) mocha.files = mocha.files.filter((file) => [...setUp, ...report.only].includes(resolve(file)));
  }

  prototype.loadFilesAsync = function (...words) {
    begin(this);
    return loadFilesAsync.apply(this, words);
  };
  prototype.run = function (...words) {
    begin(this);
    const ours = claimed;
    claimed = null;
    const Reporter = this._reporter;
    if (ours) {
      this._reporter = new Proxy(Reporter, {
        construct: (target, [runner, ...rest]) => (listen(runner, ours), new target(runner, ...rest)),
      });
    }
    return run.apply(this, words);
  };
};
