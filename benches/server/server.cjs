// The app of the HTTP rows. It answers with its pid, and handles no signal.
const http = require('node:http');

const body = String(process.pid);
http.createServer((_request, response) => response.end(body)).listen(process.env.PORT, '127.0.0.1');
