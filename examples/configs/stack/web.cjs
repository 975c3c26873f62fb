// Queues each visit in Redis, for the worker.
'use strict';

const { once } = require('node:events');
const http = require('node:http');
const net = require('node:net');

/** @returns {Promise<void>} */
async function queueVisit() {
  const redis = net.connect(Number(process.env.REDIS_PORT), '127.0.0.1');
  redis.write(`RPUSH queue ${Date.now()}\r\n`);
  const [reply] = await once(redis, 'data');
  redis.end();
  if (String(reply).startsWith('-')) throw new Error(String(reply));
}

const server = http.createServer((_request, response) => {
  queueVisit().then(
    () => response.end(`release ${process.env.RELEASE}\n`),
    (error) => response.writeHead(503).end(`${error.message}\n`),
  );
});
server.listen(Number(process.env.PORT), '127.0.0.1');
process.on('SIGTERM', () => server.close());
