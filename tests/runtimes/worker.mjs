// worker.py's protocol for onnxruntime-web: its WebAssembly build, under Node.js.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const ort = createRequire(`${process.argv[2]}/`)("onnxruntime-web");
ort.env.wasm.numThreads = 1;
ort.env.logLevel = "fatal";

const unpack = ({ type, data, dims }) => new ort.Tensor(type, data, dims);
const pack = ({ type, data, dims }) => ({ type, dims, data: Array.from(data, Number) });

async function answer({ model, outputs, runs }) {
  const session = await ort.InferenceSession.create(readFileSync(model));
  const results = [];
  for (const feeds of runs) {
    const tensors = Object.entries(feeds).map(([name, tensor]) => [name, unpack(tensor)]);
    const result = await session.run(Object.fromEntries(tensors));
    results.push(outputs.map((name) => pack(result[name])));
  }
  await session.release();
  return { runs: results };
}

for await (const line of createInterface({ input: process.stdin })) {
  const result = await answer(JSON.parse(line)).catch((error) => ({ error: String(error) }));
  console.log(JSON.stringify(result));
}
