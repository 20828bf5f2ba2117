"""The bundled agents. Their effects are real files, in the `demo` folder of the data folder."""
