// Prints what the compiled TypeScript SDK in the current directory exports, one name to a line.
// The public members of each class, interface and enum follow as `Name.member`.

import { readFileSync } from "node:fs";
import ts from "typescript";

const entry = JSON.parse(readFileSync("package.json", "utf8")).types;
const options = { module: ts.ModuleKind.NodeNext, lib: ["lib.es2022.d.ts"], types: [] };
const program = ts.createProgram([entry], options);
const checker = program.getTypeChecker();
const entryModule = checker.getSymbolAtLocation(program.getSourceFile(entry));

/** False for a private member, and for one that is inherited from a library, such as `stack`. */
function isOursAndPublic({ declarations: [declaration] = [] }) {
  return (
    declaration &&
    !declaration.getSourceFile().fileName.includes("node_modules") &&
    !(ts.getCombinedModifierFlags(declaration) & ts.ModifierFlags.NonPublicAccessibilityModifier)
  );
}

for (const exported of checker.getExportsOfModule(entryModule)) {
  console.log(exported.name);
  const isAlias = exported.flags & ts.SymbolFlags.Alias;
  const symbol = isAlias ? checker.getAliasedSymbol(exported) : exported;
  const types = [checker.getDeclaredTypeOfSymbol(symbol)];
  // An enum is exported as a value too, and its members belong to that value.
  if (!ts.isTypeOnlyExportDeclaration(exported.declarations[0])) {
    types.push(checker.getTypeOfSymbol(symbol));
  }
  for (const member of types.flatMap(checker.getPropertiesOfType).filter(isOursAndPublic)) {
    const name = checker.symbolToString(member);
    if (!name.startsWith("#")) console.log(`${exported.name}.${name}`);
  }
}
