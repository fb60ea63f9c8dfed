// tap and tape both write TAP. tap can be asked for a copy, and tape is overheard.
'use strict';
const fs = require('fs');
const Module = require('module');
const report = require('./report.cjs');

// A run that crashed has neither a plan nor, from tap, a last line with its time.
const hasFailures = (text) => /^(1\.\.\d|# time=)/m.test(text) && /^not ok /m.test(text);

exports.joinTap = () => {
  if (report.given(/^(plugin|report|replay|list|build|config|repl|--version|-v|-o|--output-file(=.*)?)$/)) return;
  const folder = `# Folder: ${report.relative(process.cwd())}\n`;
  const path = report.claim('tap', hasFailures, (own) => {
    if (fs.existsSync(`${own}.raw`)) fs.writeFileSync(own, folder + fs.readFileSync(`${own}.raw`, 'utf8'));
  });
  const files = (report.only || []).filter((file) => file.startsWith(`${process.cwd()}/`));
  report.addArguments([`--output-file=${path}.raw`, '--no-bail', ...files.map((file) => file.slice(process.cwd().length + 1))]);
};

// Any script may be a tape test, so it is known only once it loads tape and tape begins to print.
exports.awaitTape = () => {
  const { load } = Module.prototype;
  Module.prototype.load = function (file) {
    if (file.endsWith('/tape/lib/results.js')) joinTape();
    return load.call(this, file);
  };
};

function joinTape() {
  let printed = '';
  report.overhear(process.stdout, (text) => {
    if (!printed && process.env.TABILET_REPORTS && text.startsWith('TAP version')) {
      report.claim('tap', hasFailures, (path) => fs.writeFileSync(path, printed));
    } else if (!printed) return;
    printed += text;
  });
}
