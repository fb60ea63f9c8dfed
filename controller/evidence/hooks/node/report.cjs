// One run's report. Only the outermost run reports: a project's tests may start test runs of their own.
//
// A runner's hook must:
// - `claim` a report before any test starts, naming its format: 'node' for `read_rows`, 'jest' or 'tap';
// - have written it by the time that the process exits. Without that, the run proves nothing;
// - switch fail-fast off, so that a known failure hides no other test;
// - run only the files in `only`, if that is set and it can;
// - report a file that fails outside its tests as 'unloaded'.
'use strict';
const fs = require('fs');

exports.only = process.env.TABILET_FILES === undefined ? null : process.env.TABILET_FILES.split('\n');

exports.relative = (file) => String(file || '').replace(/^(file:\/\/)?\/workspace(\/|$)/, '');

exports.given = (pattern) => process.argv.slice(2).some((word) => pattern.test(word));

// A package manager may leave a `--`, after which no option would count.
exports.addArguments = (words) => {
  const end = process.argv.indexOf('--');
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...words);
};

exports.overhear = (stream, listener) => {
  const { write } = stream;
  stream.write = function (chunk, ...rest) {
    listener(String(chunk));
    return write.call(this, chunk, ...rest);
  };
};

// Runners set their status in listeners of `exit`, or exit from within one, so this comes after them all.
function lastOfAll(statusFor) {
  const { emit, reallyExit } = process;
  process.emit = function (name, ...rest) {
    const heard = emit.call(this, name, ...rest);
    if (name === 'exit') process.exitCode = statusFor(Number(process.exitCode || 0));
    return heard;
  };
  process.reallyExit = (status) => reallyExit.call(process, statusFor(Number(status || 0)));
}

// `hasFailures(text)` says whether the report tells why the runner failed. It then exits 0, and the host judges.
// `complete(path, status)` may write the report at the last moment.
exports.claim = (suffix, hasFailures, complete = () => {}) => {
  const path = `${process.env.TABILET_REPORTS}/${process.pid}.${suffix}`;
  delete process.env.TABILET_REPORTS;
  process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS || '').replace(/--require[= ]\/tabilet\/\S+ ?/g, '');
  process.env.PATH = process.env.PATH.split(':').filter((folder) => !folder.startsWith('/tabilet/')).join(':');
  fs.writeFileSync(path, '');
  lastOfAll((status) => {
    complete(path, status);
    const text = fs.readFileSync(path, 'utf8');
    if (!text) return status;
    const isExcused = status !== 0 && hasFailures(text);
    fs.appendFileSync(`${path}.done`, isExcused ? 'excused' : '');
    return isExcused || exports.only ? 0 : status;
  });
  return path;
};

// `rowsNow()` gives [id, outcome, function, file, message] for each test, or nothing while the run is not over.
exports.claimRows = (rowsNow = () => null) => {
  const hasFailures = (text) => JSON.parse(text).some(([, outcome]) => outcome === 'failed' || outcome === 'unloaded');
  return exports.claim('node', hasFailures, (path) => {
    const rows = rowsNow();
    if (rows) fs.writeFileSync(path, JSON.stringify(rows));
  });
};
