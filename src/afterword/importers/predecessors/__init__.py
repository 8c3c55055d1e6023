"""Importers for the memory plugins that the Harness had before Afterword."""

from afterword.importers.items import Format
from afterword.importers.predecessors import agentmem, agentmem_spool, dsh_memory, missher

FORMATS: tuple[Format, ...] = (
    missher.DATABASE,
    missher.EXPORT,
    agentmem.REPOSITORY,
    agentmem_spool.SPOOL,
    dsh_memory.FORMAT,
)
