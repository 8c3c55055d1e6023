"""Calls the Harness's own code, which only a plugin in one of its profiles can import."""

import json

_PLUGIN = """\
import { writeFileSync } from 'node:fs'
export async function apply(ctx, { module, name, calls, output }) {
  const results = []
  for (const args of calls) {
    try {
      results.push((await import(module))[name](...args))
    } catch (error) {
      results.push({ thrown: String(error) })
    }
  }
  writeFileSync(output, JSON.stringify(results))
}
"""


def call_inside(harness, module, name, *calls):
    """Start `harness`, and return each call's result or `{"thrown": message}`."""
    folder = harness.dsh_home / "profiles" / harness.profile / "node_modules" / "test-inside"
    folder.mkdir(parents=True)
    output = folder / "results.json"
    package = {"name": folder.name, "version": "0.0.0", "type": "module", "exports": "./index.js"}
    config = {"module": module, "name": name, "calls": calls, "output": str(output)}
    patch = [{"insert": [{"id": folder.name, "name": folder.name, "config": config}]}]
    (folder / "package.json").write_text(json.dumps(package), encoding="utf-8")
    (folder / "index.js").write_text(_PLUGIN, encoding="utf-8")
    (harness.dsh_home / "cordis.patch.yml").write_text(json.dumps(patch), encoding="utf-8")
    harness.start()
    return json.loads(output.read_text(encoding="utf-8"))
