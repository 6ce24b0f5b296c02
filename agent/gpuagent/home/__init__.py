"""Which machine this is, and the settings saved for it under GPUAGENT_HOME."""
