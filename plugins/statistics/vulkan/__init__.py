"""Creates a pipeline for one shader, and reads its VK_KHR_pipeline_executable_properties."""
