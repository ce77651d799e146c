"""Run in pyfuzzylite's environment: JSON of [FLL, {input: values}] in, {output: values} out."""

import json
import sys

import fuzzylite
import numpy as np

text, inputs = json.load(sys.stdin)
engine = fuzzylite.FllImporter().from_string(text)
for name, values in inputs.items():
    engine.input_variable(name).value = np.array(values, float)
engine.process()
json.dump({output.name: output.value.tolist() for output in engine.output_variables}, sys.stdout)
