"""Tables II and III of the NEFT paper (arXiv 2509.12748), as printed. Nothing here was measured by us."""

from typing import NamedTuple


class Published(NamedTuple):
    nmse_db: float
    parameters: int | None = None
    mega_flops: float | None = None  # multiply-accumulates, and about 2% for norms
    encoder_mega_flops: float | None = None
    rho: float | None = None


PUBLISHED = {
    "extendnlnet-16": Published(-13.19, 543_456, 13.66, None, 0.9792),
    "extendnlnet-32": Published(-11.19, 281_248, 13.40, None, 0.9668),
    "extendnlnet-64": Published(-9.89, 150_144, 13.27, None, 0.9412),
    "csinet-16": Published(-10.06, 530_656, 4.13, None, 0.9486),
    "csinet-32": Published(-8.40, 268_448, 3.87, None, 0.9240),
    "csinet-64": Published(-6.77, 137_344, 3.74, None, 0.8873),
    "neft-16": Published(-31.14, 551_740, 6.35, 1.72, 0.9994),
    "neft-32": Published(-28.67, 387_836, 6.18, 1.66, 0.9991),
    "neft-64": Published(-19.55, 246_148, 4.82, 1.62, 0.9945),
    "hybrid-16": Published(-26.12, 427_841, 4.07, 0.74, 0.9986),
    "hybrid-32": Published(-24.29, 284_417, 3.92, 0.68, 0.9980),
    "hybrid-64": Published(-17.82, 181_596, 3.22, 0.58, 0.9925),
    "compact-16": Published(-30.13, 439_220, 4.70, 1.38),
    "compact-32": Published(-27.14, 281_412, 4.26, 1.02),
    "compact-64": Published(-17.99, 162_408, 3.06, 0.92),
    "edge-16": Published(-24.24, 300_340, 2.61, 0.38),
    "edge-32": Published(-22.00, 193_780, 2.51, 0.34),
    "edge-64": Published(-15.65, 140_500, 2.45, 0.32),
    "compact-16-output-only": Published(-28.98),
    "compact-32-output-only": Published(-26.05),
    "compact-64-output-only": Published(-15.26),
    "edge-16-output-only": Published(-23.18),
    "edge-32-output-only": Published(-20.91),
    "edge-64-output-only": Published(-12.03),
    "compact-16-no-teacher": Published(-28.33),
    "compact-32-no-teacher": Published(-25.09),
    "compact-64-no-teacher": Published(-14.35),
    "edge-16-no-teacher": Published(-22.55),
    "edge-32-no-teacher": Published(-20.30),
    "edge-64-no-teacher": Published(-10.75),
}
