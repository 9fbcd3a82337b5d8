"""The last import of the process that workers are forked from."""

import gc

# Workers' collectors then pass by the imported objects, which stay in shared memory.
gc.freeze()
