"""Loaded by schemathesis. Half of the requests name real things, and none names an outside one."""

import json
import os
import zlib

import schemathesis

KNOWN = json.loads(os.environ["FUZZ_KNOWN"])


@schemathesis.hook
def before_call(_context, case, **_options):
    dice = zlib.crc32(repr((case.path_parameters, case.query, case.body)).encode())
    for name in case.path_parameters or {}:
        if dice % 2 and (real := KNOWN.get(name)):
            case.path_parameters[name] = real[dice // 2 % len(real)]
    for values in (case.query, case.body):
        if isinstance(values, dict) and isinstance(values.get("cwd"), str):
            values["cwd"] = KNOWN["cwd"] + (
                "" if dice % 3 else "/" + values["cwd"].replace(".", "")
            )
    if isinstance(case.body, dict):
        # The daemon would fetch, run or watch whatever these say.
        case.body.pop("defaultCwd", None)
        if isinstance(endpoint := case.body.get("endpoint"), str):
            case.body["endpoint"] = endpoint.replace(":", "")
        for table in (case.body.get("settings"), case.body.get("binding")):
            for key in ("url", "command", "run", "path", "cwd", "credential", "env_file"):
                if isinstance(table, dict):
                    table.pop(key, None)
