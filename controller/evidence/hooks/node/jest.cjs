// Jest and Vitest write the same JSON report when their arguments ask for it.
'use strict';
const fs = require('fs');
const report = require('./report.cjs');

const { addArguments, given } = report;
let hasOtherErrors = false;

function claim() {
  const isBail = (word) => /^(--bail(=\w+)?|-b)$/.test(word);
  process.argv = process.argv.filter((word, at, all) => !isBail(word) && !(/^\d+$/.test(word) && isBail(all[at - 1])));
  const hasFailures = (text) => !hasOtherErrors && /"status": ?"failed"/.test(text);
  return report.claim('jest', hasFailures, (path, status) => {
    // Where it finds no test file and may pass so, Vitest 2 writes nothing.
    if (!status && !fs.statSync(path).size) fs.writeFileSync(path, '{"testResults":[]}');
  });
}

exports.joinJest = () => {
  if (given(/^--(outputFile|listTests|showConfig|version|clearCache)\b/)) return;
  addArguments(['--json', '--bail=0', `--outputFile=${claim()}`]);
  if (report.only) {
    const files = report.only.map((file) => file.replace(/[^\w/]/g, '\\$&')).join('|');
    addArguments(['--passWithNoTests', `--testPathIgnorePatterns=^(?!(${files})$)`]);
  }
};

exports.joinVitest = (folder) => {
  if (given(/^(bench|list|init|--version|--outputFile(=.*|\.json.*)?)$/)) return;
  addArguments([...(given(/^--reporter/) ? [] : ['--reporter=default']), '--reporter=json', `--outputFile.json=${claim()}`]);
  // An error outside all tests is in no report.
  report.overhear(process.stderr, (text) => {
    hasOtherErrors = hasOtherErrors || /Vitest caught \d+ unhandled error/.test(text);
  });
  // Early versions do not know the option.
  if (!require(`${folder}/package.json`).version.startsWith('0.')) addArguments(['--bail=0']);
  if (report.only) addArguments([...report.only, ...(given(/^--passWithNoTests/) ? [] : ['--passWithNoTests'])]);
};
