id: digest
inputs:
  - {id: file, type: FILE}
tasks:
  - {id: sum, type: checksum, file: "{{ inputs.file }}"}
  - {id: say, type: log, message: "{{ outputs.sum.hex }}"}
