"""OpenAPI 3 and Swagger 2.0: one tool for each operation.

files       reads the spec's files, and no others
spec        follows references, within a file and between files
swagger     rewrites an operation of Swagger 2.0 as OpenAPI 3
schemas     turns the spec's schemas into JSON Schema
operations  makes one operation a tool, and `request_bodies` its body
configured  what the operator has set already: parameters and credentials
listing     does all that for a whole spec
tools       the tool server
"""
