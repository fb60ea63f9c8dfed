// `node --test` takes reporters only as it starts, so it is started again with this file as one more.
'use strict';
const { spawnSync } = require('child_process');
const report = require('./report.cjs');

module.exports = async function* (events) {
  const rows = [];
  const titles = [];
  const printed = new Map();
  for await (const { type, data } of events) {
    const file = report.relative(data && data.file);
    if (type === 'test:stderr') printed.set(file, ((printed.get(file) || '') + data.message).slice(-4000));
    if (type === 'test:start') titles.splice(data.nesting, Infinity, data.name);
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    const { error, type: kind } = data.details;
    const isFile = data.nesting === 0 && /\.[cm]?[jt]sx?$/.test(data.name) && file.endsWith(report.relative(data.name));
    const name = isFile ? file : [file, ...titles.slice(0, data.nesting), data.name].join(' > ');
    const cause = error && (error.cause || error);
    const message = isFile ? printed.get(file) || '' : String((cause && cause.stack) || cause || '').slice(0, 4000);
    if (data.skip !== undefined || data.todo !== undefined) rows.push([name, 'skipped', '', file, '']);
    else if (error && error.failureType === 'subtestsFailed') rows.push(...(kind === 'suite' ? [] : [[name, 'failed', '', file, message]]));
    else if (error) rows.push([name, isFile || kind === 'suite' ? 'unloaded' : 'failed', '', file, message]);
    else if (kind !== 'suite') rows.push([name, 'passed', '', file, '']);
  }
  yield JSON.stringify(rows);
};

module.exports.join = () => {
  if (!process.allowedNodeEnvironmentFlags.has('--test-reporter')) return;
  const path = report.claimRows();
  const given = (pattern) => process.execArgv.some((word) => pattern.test(word));
  const options = [
    ...process.execArgv,
    ...(given(/^--test-reporter(=|$)/) ? [] : ['--test-reporter=spec']),
    ...(given(/^--test-reporter-destination/) ? [] : ['--test-reporter-destination=stdout']),
    `--test-reporter=${__filename}`,
    `--test-reporter-destination=${path}`,
  ];
  const files = report.only && report.only.filter((file) => file.startsWith(`${process.cwd()}/`) && /\.[cm]?[jt]sx?$/.test(file));
  let status = 0;
  if (files && !files.length) require('fs').writeFileSync(path, '[]');
  else status = spawnSync(process.execPath, [...options, ...(files || process.argv.slice(1))], { stdio: 'inherit' }).status;
  process.exit(status === null ? 1 : status);
};
