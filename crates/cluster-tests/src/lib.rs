//! Tests of the built program on real control planes: one binary per area, under `tests/`.
