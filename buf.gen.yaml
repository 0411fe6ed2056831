# The TypeScript and Go stubs. `make stubs` installs these plugins at pinned versions and runs this.
version: v2
clean: true
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: github.com/ptyrpc/ptyrpc/clients/go
plugins:
  - local: .tools/bin/protoc-gen-go
    out: clients/go/ptyrpc/v1
    opt: module=github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1
  - local: .tools/bin/protoc-gen-go-grpc
    out: clients/go/ptyrpc/v1
    opt: module=github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1
  - local: clients/typescript/node_modules/.bin/protoc-gen-ts_proto
    out: clients/typescript/src/gen
    strategy: all
    opt:
      - outputServices=grpc-js
      - env=node
      - importSuffix=.js
      - forceLong=number
      - stringEnums=true
      - enumsAsLiterals=true
      - removeEnumPrefix=true
      - outputJsonMethods=false
      - useExactTypes=false
      - exportCommonSymbols=false
