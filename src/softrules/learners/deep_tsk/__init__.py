"""The paper's learner, RCC-DTSK-C: stacked layers of random rules."""
