"""The protocol's handlers. They run on the event loop, and pass the work to an `Analyzer`."""

import asyncio
import os
import re
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path, to_fs_path

from gpubuild import __version__
from gpubuild.config.invocation import find_project_root
from gpubuild.errors import ConfigError
from gpubuild.lsp.analyzer import Analyzer, Finding
from gpubuild.lsp.conversion import convert_findings
from gpubuild.lsp.hover import describe_name
from gpubuild.reflection import Reflection
from gpubuild.source_lines import read_source_lines, split_lines
from gpubuild.system.files import get_relative_path

_FILE_REFERENCE = re.compile(r'["<]([^">]+)[">]|\b(?:import|__include)\s+([\w.]+)')


class Server(LanguageServer):
    """Every analyzer receives every buffer, because projects can share headers."""

    def __init__(self) -> None:
        super().__init__("gpubuild", __version__)
        self.analyzers: dict[str, Analyzer] = {}  # by project root
        self._uris: dict[str, str] = {}  # of the open files, by path
        self._roots: dict[str, str] = {}  # of the open files, by path
        self._diagnostics: dict[str, dict[str, list[types.Diagnostic]]] = {}  # by root and path

    def open_file(self, uri: str) -> None:
        if not (path := _get_path(uri)):
            return
        root = os.path.dirname(path)
        with suppress(ConfigError):
            root = find_project_root(path) or root
        self._uris[path], self._roots[path] = uri, root
        if root not in self.analyzers:
            loop = asyncio.get_running_loop()
            self.analyzers[root] = Analyzer(
                root, lambda findings: loop.call_soon_threadsafe(self._publish, root, findings)
            )
        for open_uri in self._uris.values():
            self.update_file(open_uri)
        self.refresh_projects()

    def update_file(self, uri: str) -> None:
        if path := _get_path(uri):
            is_open = path in self._uris
            content = (
                self.workspace.get_text_document(uri).source.encode(errors="replace")
                if is_open
                else None
            )
            for root, analyzer in self.analyzers.items():
                analyzer.call_soon(
                    partial(analyzer.set_buffer, get_relative_path(path, root), content)
                )

    def close_file(self, uri: str) -> None:
        if (path := _get_path(uri)) in self._uris:
            del self._uris[path]
            if (root := self._roots.pop(path)) not in self._roots.values():
                self.analyzers.pop(root).stop()
                self._publish(root, [])
            self.update_file(uri)

    def refresh_projects(self) -> None:
        for analyzer in self.analyzers.values():
            analyzer.call_soon(analyzer.refresh)

    async def describe_position(self, params: types.HoverParams) -> types.Hover | None:
        if (path := _get_path(params.text_document.uri)) not in self._uris:
            return None
        word = self.workspace.get_text_document(self._uris[path]).word_at_position(params.position)
        analyzer, future = self.analyzers[self._roots[path]], Future[Reflection | None]()
        analyzer.call_soon(
            partial(analyzer.request_reflection, get_relative_path(path, analyzer.root), future)
        )
        reflection = await asyncio.wrap_future(future)
        text = describe_name(word, reflection) if word and reflection else ""
        return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, text)) if text else None

    async def find_included_file(self, params: types.DefinitionParams) -> types.Location | None:
        """Resolve the file name on the line against the files that the shader really reads."""
        if (path := _get_path(params.text_document.uri)) not in self._uris:
            return None
        line = "".join(self._get_lines(path)[params.position.line :][:1])
        if not (match := _FILE_REFERENCE.search(line)):
            return None
        analyzer, future = self.analyzers[self._roots[path]], Future[str | None]()
        name = get_relative_path(path, analyzer.root)
        reference = match[1].replace("\\", "/") if match[1] else match[2].replace(".", "/")
        analyzer.call_soon(partial(analyzer.request_dependency, name, reference, future))
        if not (dependency := await asyncio.wrap_future(future)):
            return None
        uri, start = (
            from_fs_path(os.path.normpath(os.path.join(analyzer.root, dependency))),
            types.Position(0, 0),
        )
        return types.Location(uri or "", types.Range(start, start))

    def _get_lines(self, path: str) -> list[str]:
        if path in self._uris:
            return split_lines(self.workspace.get_text_document(self._uris[path]).source)
        return read_source_lines(path)

    def _publish(self, root: str, findings: list[Finding]) -> None:
        previous = self._diagnostics.pop(root, {})
        findings = findings if root in self.analyzers else []
        current = convert_findings(
            root, findings, cache(self._get_lines), self.workspace.position_codec
        )
        self._diagnostics[root] = current
        # Each open file is published, so that an editor also learns that it has no diagnostics.
        for path in {*previous, *current, *(p for p in self._uris if self._roots[p] == root)}:
            diagnostics = [
                d for by_path in self._diagnostics.values() for d in by_path.get(path, ())
            ]
            uri = self._uris.get(path) or from_fs_path(path) or ""
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics))


def _get_path(uri: str) -> str:
    """Return the path of a `file:` URI, with the real path of its directory, or ""."""
    if not uri.startswith("file:"):
        return ""
    directory, name = os.path.split(to_fs_path(uri) or "")
    return os.path.join(os.path.realpath(directory), name)


def create_server() -> Server:
    server = Server()

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def handle_open(params: types.DidOpenTextDocumentParams) -> None:
        server.open_file(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def handle_change(params: types.DidChangeTextDocumentParams) -> None:
        server.update_file(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def handle_close(params: types.DidCloseTextDocumentParams) -> None:
        server.close_file(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def handle_save(params: types.DidSaveTextDocumentParams) -> None:
        server.refresh_projects()

    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def handle_file_events(params: types.DidChangeWatchedFilesParams) -> None:
        server.refresh_projects()

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def handle_hover(params: types.HoverParams) -> types.Hover | None:
        return await server.describe_position(params)

    @server.feature(types.TEXT_DOCUMENT_DEFINITION)
    async def handle_definition(params: types.DefinitionParams) -> types.Location | None:
        return await server.find_included_file(params)

    return server
