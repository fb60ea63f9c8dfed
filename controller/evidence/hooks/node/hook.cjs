// Runs at each start of Node in a check, and joins the test runner if this process is one.
'use strict';
const fs = require('fs');

function script() {
  try {
    // nyc before version 15 starts the real script from a wrapper of its own.
    const [first, ...rest] = process.argv.slice(1);
    return fs.realpathSync(first.includes('.node-spawn-wrap-') ? rest.find((word) => word[0] !== '-') : first);
  } catch {
    return '';
  }
}

if (process.env.TABILET_REPORTS && require('worker_threads').isMainThread) {
  const path = script();
  const mocha = path.match(/^(.*\/mocha)\/(bin\/_?mocha(\.[cm]?js)?|lib\/cli\/cli\.c?js)$/);
  const ava = path.match(/^(.*\/ava)\/entrypoints\/cli\.m?js$/);
  if (process.execArgv.includes('--test')) require('./node-test.cjs').join();
  else if (mocha) require('./mocha.cjs').join(mocha[1]);
  else if (ava) require('./ava.cjs').joinModule(ava[1]);
  else if (path.endsWith('/node_modules/ava/cli.js')) require('./ava.cjs').joinCommonJs();
  else if (/\/vitest\/(vitest\.mjs|dist\/cli\.m?js)$/.test(path)) require('./jest.cjs').joinVitest();
  else if (/\/(jest|jest-cli)\/bin\/jest\.js$|\/react-scripts\/scripts\/test\.js$/.test(path)) require('./jest.cjs').joinJest();
}
