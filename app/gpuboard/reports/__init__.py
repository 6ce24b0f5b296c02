"""`gpuboard report`: the pages' views of some files, or of the lab, as one HTML or Markdown document."""
