// One run's report. Only the outermost run reports: a project's tests may start test runs of their own.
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
