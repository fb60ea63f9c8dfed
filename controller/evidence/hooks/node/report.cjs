// One run's report. Only the outermost run reports: a project's tests may start test runs of their own.
//
// A runner's hook must:
// - `claim` a report before any test starts, naming its format: 'node' for runners/rows.py, or 'jest';
// - write it, then call `done`. Without that, the run proves nothing;
// - switch fail-fast off, so that a known failure hides no other test;
// - run only the files in `only`, if that is set, and pass if there are none;
// - report a file that fails outside its tests as 'unloaded'.
'use strict';
const fs = require('fs');

exports.only = process.env.TABILET_FILES === undefined ? null : process.env.TABILET_FILES.split('\n');

exports.relative = (file) => String(file || '').replace(/^(file:\/\/)?\/workspace\//, '');

exports.claim = (suffix) => {
  const path = `${process.env.TABILET_REPORTS}/${process.pid}.${suffix}`;
  delete process.env.TABILET_REPORTS;
  process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS || '').replace(/--require[= ]\/tabilet\/\S+ ?/g, '');
  process.env.PATH = process.env.PATH.split(':').filter((folder) => !folder.startsWith('/tabilet/')).join(':');
  fs.writeFileSync(path, '');
  return { path, done: () => fs.writeFileSync(`${path}.done`, '') };
};
