// Run by procman before any Node process of an app on a shared port. Told to drain, it ends HTTP
// keep-alive connections in the one way that loses no request: by saying so in a response.
'use strict';

/** A client that has been silent this long is not in the middle of sending. */
const IDLE_MS = 500;
/** Browsers open connections before they need them. */
const UNUSED_MS = 2000;
const TICK_MS = 50;
const RECONNECT_MS = 100;

/**
 * @typedef {import('node:http').ServerResponse} Response
 * @typedef {import('node:net').Socket & { _httpMessage?: Response | null, parser?: { duration?(): number } }} Socket
 */

/** @param {string} name */
function install(name) {
  const net = require('node:net');
  const prototype = /** @type {any} */ (net.Server.prototype);
  const listen = prototype._listen2;
  /** @type {Set<import('node:net').Server>} */
  const servers = new Set();
  /** @type {Set<Socket>} */
  const sockets = new Set();
  let isLinked = false;
  let isDraining = false;

  /** @this {Socket} */
  function forget() {
    sockets.delete(this);
  }

  /** @param {Socket} socket */
  function remember(socket) {
    sockets.add(socket);
    socket.on('close', forget);
  }

  /**
   * @this {import('node:net').Server}
   * @param {unknown[]} args
   */
  prototype._listen2 = function (...args) {
    if ('httpAllowHalfOpen' in this && !servers.has(this)) {
      const event = 'setSecureContext' in this ? 'secureConnection' : 'connection';
      servers.add(this);
      this.on(event, remember);
      this.once('close', () => servers.delete(this.off(event, remember)));
      if (isDraining) this.prependListener('request', sayClose);
      if (!isLinked) link();
      isLinked = true;
    }
    return listen.apply(this, args);
  };

  /** A new supervisor needs a new link. With none listening, procman is gone or out of reach. */
  function link() {
    const socket = net.connect(`\0${name.padEnd(107, '-')}`).unref();
    socket.on('error', () => {}).on('data', drain);
    socket.on('connect', () => socket.on('close', () => setTimeout(link, RECONNECT_MS).unref()));
  }

  /**
   * @param {unknown} _request
   * @param {Response} response
   */
  function sayClose(_request, response) {
    if (!response.headersSent) response.shouldKeepAlive = false;
  }

  function drain() {
    if (isDraining) return;
    isDraining = true;
    for (const server of servers) server.prependListener('request', sayClose);
    for (const socket of sockets) if (socket._httpMessage) sayClose(null, socket._httpMessage);
    /** @type {WeakMap<Socket, { bytes: number, since: number }>} */
    const activity = new WeakMap();
    const ticker = setInterval(closeIdle, TICK_MS).unref();
    const timerNow = /** @type {any} */ (ticker)._idleStart;
    closeIdle();

    function closeIdle() {
      const now = performance.now();
      for (const socket of sockets) {
        const bytes = socket.bytesRead + socket.bytesWritten;
        const last = activity.get(socket) ?? { bytes, since: now - idleAlready(socket, timerNow) };
        // Without a parser it has become a WebSocket or the like, which is the app's to end.
        const isBusy = last.bytes !== bytes || socket._httpMessage || !socket.parser;
        activity.set(socket, isBusy ? { bytes, since: now } : last);
        const isUnfinished = socket.bytesRead === 0 || Boolean(socket.parser?.duration?.());
        if (!isBusy && now - last.since >= (isUnfinished ? UNUSED_MS : IDLE_MS)) socket.destroy();
      }
    }
  }
}

/**
 * Read from the keep-alive timer, so that requests pay for no clock of ours.
 * @param {Socket} socket
 * @param {number} timerNow
 */
function idleAlready(socket, timerNow) {
  const key = Object.getOwnPropertySymbols(socket).find((symbol) => symbol.description === 'timeout');
  const timer = key && /** @type {any} */ (socket)[key];
  return timer?._idleTimeout > 0 ? Math.max(timerNow - timer._idleStart, 0) || 0 : 0;
}

if (process.env.PROCMAN_DRAIN && !process.versions.bun && !process.versions.deno) install(process.env.PROCMAN_DRAIN);
