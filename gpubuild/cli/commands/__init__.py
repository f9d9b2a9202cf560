"""One module for each command, with `add_arguments(parser)` and `run(arguments, console)`."""

COMMANDS = {
    "build": "build the outputs that are out of date",
    "watch": "build, then rebuild on each change until stopped",
    "daemon": "start, stop or query a background process that serves builds",
    "list": "list the jobs, with their outputs and defines",
    "explain": "show why a file was rebuilt, and the origin of each setting",
    "opt": "run one file through selected passes",
    "check": "run shaders before and after each pass, and compare the results",
    "compare": "compare the outputs' interfaces with the SPIR-V files in a directory",
    "stats": "show what each shader costs on a GPU generation, as its driver reports",
    "report": "write an HTML page of the passes' changes and the build's timings",
    "lsp": "run the language server on standard input and output",
    "init": "create a gpubuild.toml",
    "new-plugin": "create a package with a pass and its test",
    "clean": "remove the outputs that gpubuild wrote",
    "doctor": "check the compilers and tools",
    "targets": "list the targets",
    "plugins": "list the front ends, passes, checks, emitters and bundlers",
    "schema": "print a JSON schema of gpubuild.toml, for editors",
    "completion": "print a shell completion script",
    "cmake-dir": "print the directory that find_package needs as gpubuild_DIR",
}
