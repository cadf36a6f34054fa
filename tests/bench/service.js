// node service.js PORT: an HTTP server that parses, renders and hashes, as a small web service does.
'use strict';
const crypto = require('crypto');
const http = require('http');

const stock = Array.from({ length: 200 }, (_, id) => ({ id, name: `item ${id}`, price: (id * 37) % 101, tags: ['a', 'b'] }));

function render(items) {
  return items.map((item) => `<li>${item.name.replace(/[<>&]/g, '')}: ${item.price.toFixed(2)}</li>`).join('');
}

async function answer(request) {
  const limit = Number(new URL(request.url, 'http://localhost').searchParams.get('limit') ?? 50);
  const chosen = JSON.parse(JSON.stringify(stock.filter((item) => item.price < limit)));
  return render(chosen.sort((a, b) => a.price - b.price));
}

http.createServer(async (request, response) => {
  const body = await answer(request);
  response.setHeader('ETag', crypto.createHash('sha1').update(body).digest('hex'));
  response.end(body);
}).listen(Number(process.argv[2]), '127.0.0.1', () => console.log('ready'));
