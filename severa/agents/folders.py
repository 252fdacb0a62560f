from severa.files import atomic_folder

replacing = atomic_folder  # MOVED
