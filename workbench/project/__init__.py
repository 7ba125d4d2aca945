"""A project is a folder, and its files are the truth. Everything here reads them anew or edits them in place.

wanaku.yaml       evaluators, connections, policy and posture
workbench.toml    what Wanaku has no key for
actions/NAME/     an action's source, built into actions/dist/NAME_action.wasm
tools.json        the catalog that sample calls are judged against
cases/            labelled calls, with their engine replies in recordings/
"""
