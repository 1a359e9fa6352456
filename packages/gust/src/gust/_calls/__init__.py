"""From a decorated function and its arguments to a launch.

`kernel`, `maps` and `loops` are the three ways in. Each classifies its arguments, finds a `program` for them,
has them checked by `arguments`, and runs the resulting `plan`. A `binder` then repeats calls of that kind
cheaply. A `call` keeps a plan, and gives batches, graphs and jobs the `step` that runs it.
"""

from gust._calls import dynamo

dynamo.keep_out()
