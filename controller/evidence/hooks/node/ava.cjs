// Listens to AVA's run, beside the project's own reporter. AVA has no stable way in, so its `Api` class is wrapped.
'use strict';
const Module = require('module');
const { pathToFileURL } = require('url');
const report = require('./report.cjs');

// Before version 6, an assertion's details are its `values`.
function describe(error) {
  const details = (error.formattedDetails || error.values || []).map(({ label, formatted }) => `${label}\n${formatted}`);
  const parts = [error.message || error.formattedError || error.formatted, ...details, error.stack];
  return parts.filter(Boolean).join('\n').replace(/\x1b\[[\d;]*m/g, '');
}

// Why a file as a whole failed, if this event says that it did.
function faultIn(event) {
  if (event.err) return describe(event.err);
  if (event.forcedExit) return 'AVA timed out, and stopped it.';
  if (event.type === 'missing-ava-import') return 'It does not import AVA.';
  if (event.type === 'process-exit') return `It called process.exit().\n${event.stack}`;
  if (event.type === 'worker-failed') return `It ended with ${event.signal || `status ${event.nonZeroExitCode}`}.`;
  return event.type.endsWith('-error') ? event.type : '';
}

function rowsOf(events) {
  const rows = [];
  const faults = new Map();
  const unfinished = new Map();
  for (const event of events) {
    const file = report.relative(event.testFile);
    const name = `${file} > ${event.title}`;
    const add = (outcome) => rows.push([name, outcome, '', file, event.err ? describe(event.err).slice(0, 4000) : '']);
    if (event.type === 'selected-test') {
      if (event.skip || event.todo) add('skipped');
      else unfinished.set(name, file);
    } else if (event.type === 'test-passed' || event.type === 'test-failed') {
      unfinished.delete(name);
      add(event.type === 'test-failed' ? 'failed' : event.knownFailing ? 'skipped' : 'passed');
    } else if (event.type === 'hook-failed') add('unloaded');
    else if (!faults.get(file)) faults.set(file, faultIn(event));
  }
  // A test that never ended may never have begun, so the failure is its file's.
  for (const [file, fault] of faults) {
    const left = [...unfinished].filter(([, its]) => its === file).map(([name]) => `Did not end: ${name}`);
    const message = [fault, ...left].filter(Boolean).join('\n');
    if (message) rows.push([file || 'ava', 'unloaded', '', file, message.slice(0, 4000)]);
  }
  return rows;
}

// Only among the files that AVA chose: it would run any that it is handed, a helper too.
function confine({ files, status }) {
  files.splice(0, Infinity, ...files.filter((file) => report.only.includes(file)));
  status.stats.files = files.length;
  if (!files.length) status.emptyParallelRun = true; // its one way to pass with nothing to run
}

function wrap({ prototype }) {
  const { run } = prototype;
  prototype.run = async function (...words) {
    if (!process.env.TABILET_REPORTS) return run.apply(this, words);
    const events = [];
    let isOver = false;
    // The last events arrive after the run has returned.
    report.claimRows(() => isOver && rowsOf(events));
    this.options.failFast = false; // a known failure must not keep the other tests from running
    const keep = (event) => /^(stats|worker-std(out|err))$/.test(event.type) || events.push(event);
    // A listener would see the plan only after the reporter has.
    const { emit } = this;
    this.emit = (name, plan) => {
      if (name === 'run') {
        if (report.only) confine(plan);
        plan.status.on('stateChange', keep);
      }
      return emit.call(this, name, plan);
    };
    const status = await run.apply(this, words);
    isOver = true;
    return status;
  };
}

// From version 4. AVA imports the same module, and then reads its settings before it runs anything.
exports.joinModule = (folder) => import(pathToFileURL(`${folder}/lib/api.js`)).then((loaded) => wrap(loaded.default));

// Version 3 cannot load the class before it has set up its colours, and may hand over to another copy of itself.
exports.joinCommonJs = () => {
  const load = Module._load;
  Module._load = function (request, parent, ...rest) {
    const loaded = load.call(this, request, parent, ...rest);
    if (request === './api' && /\/ava\/lib\/cli\.js$/.test(parent.filename)) wrap(loaded);
    return loaded;
  };
};
