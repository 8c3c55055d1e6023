# Temporary, until the last importers name the modules below.
from afterword.runtime.resources import Runtime as Runtime
from afterword.runtime.workspace import Workspace as Workspace
