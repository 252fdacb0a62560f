"""The Python bodies of the externs in `contracts/`. Those that read a corpus are in `severa.tasks.corpora`."""
