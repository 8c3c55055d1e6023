# Not the id that `afterword install dsh` uses: Harness 0.1 does not start if two rows share one.
# An override replaces the whole config, so the defaults are in the code.
- insert:
    - id: dsh-afterword
      name: dsh-afterword
