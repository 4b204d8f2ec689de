"""The torch side of a learned codec: layers, architectures, front end and quantiser."""
