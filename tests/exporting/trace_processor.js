// Runs the web worker of Perfetto's UI, which holds its trace processor, with RPC on stdin and stdout.
const fs = require("fs");
const vm = require("vm");

class XMLHttpRequest {
  open(_method, name) {
    this.response = fs.readFileSync(name);
  }
  send() {}
}

const worker = { XMLHttpRequest, TextDecoder, URL, crypto: require("crypto").webcrypto, performance, Uint8Array };
worker.console = new console.Console(process.stderr);
worker.location = { href: "file:///engine_bundle.js" };
worker.WorkerGlobalScope = class {};
worker.self = worker.window = worker;
vm.runInNewContext(fs.readFileSync("engine_bundle.js", "utf8"), worker);

const port = { postMessage: (reply) => process.stdout.write(reply) };
worker.onmessage({ data: port });
process.stdin.on("data", (request) => port.onmessage({ data: new Uint8Array(request) }));
