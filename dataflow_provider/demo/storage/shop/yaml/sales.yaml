# Sum the paid orders by city. `input` and `output` are the task's variables.
pipeline:
  type: chain
  transforms:
    - type: ReadFromText
      config:
        path: {{ input }}
    - type: Filter
      name: KeepPaid
      config:
        language: python
        keep: line.endswith(",PAID") and line.split(",")[2].isdecimal()
    - type: MapToFields
      name: Parse
      config:
        language: python
        fields:
          city: {expression: 'line.split(",")[1]', output_type: string}
          amount: {expression: 'int(line.split(",")[2])', output_type: integer}
    - type: Combine
      name: SumByCity
      config:
        group_by: city
        combine:
          amount: sum
    - type: MapToFields
      name: Format
      config:
        language: python
        fields:
          line: {expression: 'city + "," + str(amount)', output_type: string}
    - type: WriteToText
      config:
        path: {{ output }}
