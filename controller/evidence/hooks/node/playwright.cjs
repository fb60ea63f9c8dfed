// Playwright takes one more reporter from a variable. This file is that reporter.
'use strict';
const fs = require('fs');
const report = require('./report.cjs');

const OUTCOMES = { expected: 'passed', flaky: 'passed', unexpected: 'failed', skipped: 'skipped' };
const describe = (error) => String((error && (error.stack || error.message)) || '').replace(/\x1b\[[\d;]*m/g, '').slice(0, 4000);
let path = '';

module.exports = class {
  constructor() {
    this.rows = [];
    delete process.env.PW_TEST_REPORTER;
  }

  printsToStdio() {
    return false;
  }

  onBegin(_, suite) {
    this.suite = suite;
  }

  onError(error) {
    const file = report.relative(error.location && error.location.file);
    this.rows.push([file || 'playwright', 'unloaded', '', file, describe(error)]);
  }

  onEnd() {
    for (const test of this.suite ? this.suite.allTests() : []) {
      const [, project, , ...titles] = test.titlePath();
      const file = report.relative(test.location.file);
      const name = [file, ...titles].join(' > ');
      const outcome = OUTCOMES[test.outcome()];
      const isMeantToFail = outcome === 'passed' && test.expectedStatus === 'failed';
      const message = outcome === 'failed' ? describe(test.results[test.results.length - 1].error) : '';
      this.rows.push([project ? `${name} [${project}]` : name, isMeantToFail ? 'skipped' : outcome, name, file, message]);
    }
    fs.writeFileSync(path, JSON.stringify(this.rows));
  }
};

module.exports.join = () => {
  if (process.argv[2] !== 'test' || report.given(/^--(list|help)$/)) return;
  path = report.claimRows();
  process.env.PW_TEST_REPORTER = __filename;
  process.argv = process.argv.filter((word) => word !== '-x');
  const files = (report.only || []).map((file) => `${file.replace(/[^\w/]/g, '\\$&')}$`);
  report.addArguments(['--max-failures=0', ...files, ...(report.only ? ['--pass-with-no-tests'] : [])]);
};
