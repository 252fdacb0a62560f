"""The executor's backend for a Ray cluster.

The driver, which is the user's process, keeps the meter, the reply cache and the journal, so a worker holds nothing
that could be lost. In reading order:

- `connection`: joins a cluster, or says why it cannot. `errors` has its error.
- `driver`: starts the workers, shares runs among them, and tries a run again if its worker dies.
- `payload`: a job, packed for a machine that has none of the user's files.
- `worker`: the Ray actor. `worker_files` keeps what it is sent.
- `usage`: lets models on a worker use the driver's meter and cache.
"""
