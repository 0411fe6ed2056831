// Prints what the Go package in the given directory exports, one name to a line. Functions, methods
// and fields come with their types. Parameter names are left out, since no caller depends on them.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	paths, _ := filepath.Glob(filepath.Join(os.Args[1], "*.go"))
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			log.Fatal(err)
		}
		if !strings.HasSuffix(path, "_test.go") && ast.FileExports(file) {
			ast.Inspect(file, printDeclaration)
		}
	}
}

// printDeclaration returns true for a node that may have declarations inside it.
func printDeclaration(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.FuncDecl:
		name := node.Name.Name
		if node.Recv != nil {
			name = strings.TrimPrefix(typesOf(node.Recv), "*") + "." + name
		}
		if ast.IsExported(name) {
			fmt.Printf("%s(%s) (%s)\n", name, typesOf(node.Type.Params), typesOf(node.Type.Results))
		}
	case *ast.TypeSpec:
		fmt.Println(node.Name)
		if structure, ok := node.Type.(*ast.StructType); ok {
			for _, field := range structure.Fields.List {
				for _, name := range field.Names {
					fmt.Printf("%s.%s %s\n", node.Name, name, types.ExprString(field.Type))
				}
			}
		}
	case *ast.ValueSpec:
		for _, name := range node.Names {
			fmt.Println(name)
		}
	default:
		return true
	}
	return false
}

func typesOf(fields *ast.FieldList) string {
	if fields == nil {
		return ""
	}
	var names []string
	for _, field := range fields.List {
		for range max(1, len(field.Names)) {
			names = append(names, types.ExprString(field.Type))
		}
	}
	return strings.Join(names, ", ")
}
