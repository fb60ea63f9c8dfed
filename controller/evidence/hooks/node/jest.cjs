// Jest and Vitest write the same JSON report when their arguments ask for it.
'use strict';
const report = require('./report.cjs');

const given = (pattern) => process.argv.slice(2).some((word) => pattern.test(word));

// A package manager may leave a `--`, after which no option would count.
function addArguments(words) {
  const end = process.argv.indexOf('--');
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...words);
}

function claim() {
  const { path, done } = report.claim('jest');
  process.on('exit', done);
  const isBail = (word) => /^(--bail(=\w+)?|-b)$/.test(word);
  process.argv = process.argv.filter((word, at, all) => !isBail(word) && !(/^\d+$/.test(word) && isBail(all[at - 1])));
  return path;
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
  // Early versions do not know the option.
  if (!require(`${folder}/package.json`).version.startsWith('0.')) addArguments(['--bail=0']);
  if (report.only) addArguments(report.only);
};
