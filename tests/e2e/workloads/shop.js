// node shop.js MODE SECONDS: JavaScript whose callers are known.
'use strict';
const { Worker, isMainThread, workerData } = require('worker_threads');

const [mode, seconds] = isMainThread ? process.argv.slice(2) : workerData;
const end = Date.now() + seconds * 1000;
const goesOn = () => Date.now() < end;
let sink = 1;

class Cart {
  total(sum) {
    for (let n = 0; n < 30000; n++) sum = (Math.imul(sum ^ (sum >>> 7), 31) + n) | 0; // the hot line
    return sum;
  }
}

function spin(count) {
  for (let n = 0; n < count; n++) sink = (Math.imul(sink ^ (sink >>> 5), 17) + n) | 0;
}

function größe() {
  spin(5000);
}

function bySize(a, b) {
  spin(500);
  return a - b;
}

function* numbers() {
  for (let n = 0; n < 10; n++) yield spin(500);
}

const text = 'ab'.repeat(3000);

function search() {
  return /^(?:ab)*c/.test(text);
}

function mix() {
  const cart = new Cart();
  while (goesOn()) {
    sink = cart.total(sink);
    größe();
    [5, 3, 8, 1, 9, 2].sort(bySize);
    for (const _ of numbers());
    search();
  }
}

// Most time here is in prologues, epilogues and builtins. Each of the three calls only its own leaf.
function leafA(x) { return x * 3; }
function leafB(x) { return x ^ 5; }
function leafC(x) { return x >>> 1; }
function runA(x) { return leafA(x) + 1; }
function runB(x) { return leafB(x) + 2; }
function runC(x) { return leafC(x) + 3; }
const steps = [runA, runB, runC];

function dispatch(x) {
  return steps[(x >>> 1) % 3](x) + x;
}

function tiny() {
  while (goesOn()) for (let n = 0; n < 100000; n++) sink = dispatch(n);
}

// Each closure is new, and the collector soon gives its place to another.
function even() { spin(20); }
function odd() { spin(21); }
const makers = [() => function even_0() { even(); }, () => function odd_1() { odd(); }];

function closures() {
  while (goesOn()) for (let n = 0; n < 10000; n++) [n].forEach(makers[Math.random() < 0.5 ? 0 : 1]());
}

// The code is new too. With --expose-gc, it is collected after so many milliseconds.
function churn(interval = 200) {
  for (let collected = Date.now(); goesOn();) {
    const number = 100000 + Math.floor(Math.random() * 900000), callee = number % 2 ? 'odd' : 'even';
    const made = new Function(callee, `return function ${callee}_${number}() { ${callee}(); }`)(number % 2 ? odd : even);
    for (let n = 0; n < 1000; n++) made();
    if (global.gc && Date.now() - collected >= interval) {
      global.gc();
      collected = Date.now();
    }
  }
}

function nap() {
  require('child_process').execFileSync('sleep', [seconds]);
}

function recurse(depth) {
  return depth ? recurse(depth - 1) + 1 : größe();
}

function deep() {
  while (goesOn()) recurse(300);
}

function thread() {
  new Worker(__filename, { workerData: ['mix', seconds] });
}

function serve() {
  if (isMainThread) console.log('ready');
  ({ mix, tiny, closures, churn, purge: () => churn(0), nap, deep, thread })[mode]();
}

// So it is called straight from Node's C++.
Promise.resolve().then(serve);
