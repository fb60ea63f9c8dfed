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

// Each runner's script, and how to join it. The first group is the runner's folder.
const RUNNERS = [
  [/^(.*\/mocha)\/(bin\/_?mocha(\.[cm]?js)?|lib\/cli\/cli\.c?js)$/, (folder) => require('./mocha.cjs').join(folder)],
  [/^(.*\/ava)\/entrypoints\/cli\.m?js$/, (folder) => require('./ava.cjs').joinModule(folder)],
  [/\/node_modules\/ava\/cli\.js$/, () => require('./ava.cjs').joinCommonJs()],
  [/^(.*\/vitest)\/(vitest\.mjs|dist\/cli\.m?js)$/, (folder) => require('./jest.cjs').joinVitest(folder)],
  [/\/(jest|jest-cli)\/bin\/jest\.js$|\/react-scripts\/scripts\/test\.js$/, () => require('./jest.cjs').joinJest()],
  [/\/node_modules\/tap\/(dist\/esm\/run\.mjs|bin\/run\.js)$/, () => require('./tap.cjs').joinTap()],
  [/\/(@playwright\/test|playwright)\/cli\.js$/, () => require('./playwright.cjs').join()],
];

if (process.env.TABILET_REPORTS && require('worker_threads').isMainThread) {
  const path = script();
  const [pattern, join] = RUNNERS.find(([known]) => known.test(path)) || [];
  if (process.execArgv.includes('--test')) require('./node-test.cjs').join();
  else if (join) join(path.match(pattern)[1]);
  else require('./tap.cjs').awaitTape();
}
