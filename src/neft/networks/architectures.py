"""The one table of architectures. It is quick to import, as the command's help lists it.

A factory is written as a user's own is. It takes `height`, `width`, `numbers` and any options of its own,
may ask for `layout` and `target`, and returns a torch module with an `encoder` and a `decoder`.
"""

ARCHITECTURES = {  # each one's factory, as module:function under neft.networks
    "neft": "transformers:neft",
    "compact": "transformers:compact",
    "hybrid": "transformers:hybrid",
    "edge": "transformers:edge",
    "csinet": "convolutional:csinet",
    "extendnlnet": "convolutional:extendnlnet",
    "crnet": "convolutional:crnet",
    "swincfnet": "transformers:swincfnet",
    "clnet": "clnet:clnet",
    "transnet": "transnet:transnet",
    "subband": "subband:subband",
}
BY_SUBBAND = ("subband",)  # their image has one row for each subband, and no padding
