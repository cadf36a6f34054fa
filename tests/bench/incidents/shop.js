// A web server with timers. usage: node shop.js PORT
const http = require("http");

const orders = Array.from({ length: 200 }, (_, id) => ({ id, price: id * 3 }));
const thumbnails = [];

function renderPage() {
  return JSON.stringify(orders);
}

function rebuildCatalog() {
  let sum = 0;
  for (const end = Date.now() + 400; Date.now() < end; )
    for (let i = 0; i < 100000; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function quoteShipping() {
  let sum = 0;
  for (const end = Date.now() + 40; Date.now() < end; )
    for (let i = 0; i < 100000; i++) sum = (sum * 33 + i) | 0;
  return sum;
}

function cacheThumbnail() {
  return thumbnails.push(Buffer.alloc(256 << 10, 1));
}

const routes = { "/": renderPage, "/rebuild": rebuildCatalog, "/quote": quoteShipping, "/thumbnail": cacheThumbnail };

setInterval(() => orders.reverse(), 250);
const server = http.createServer((request, response) => response.end(String(routes[request.url]())));
server.keepAliveTimeout = 60000;
server.listen(Number(process.argv[2]), "127.0.0.1");
