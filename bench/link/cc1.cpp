// A C and C++ compiler made of Clang's and LLVM's static libraries: what `clang -cc1` is.

#include <clang/Frontend/CompilerInstance.h>
#include <clang/FrontendTool/Utils.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/VirtualFileSystem.h>

#include <cstdio>

static void register_back_ends() {
  llvm::InitializeAllTargetInfos();
  llvm::InitializeAllTargets();
  llvm::InitializeAllTargetMCs();
  llvm::InitializeAllAsmParsers();
  llvm::InitializeAllAsmPrinters();
}

static bool configure(clang::CompilerInstance &compiler, llvm::ArrayRef<const char *> words) {
  compiler.setVirtualFileSystem(llvm::vfs::getRealFileSystem());
  compiler.createDiagnostics();
  return clang::CompilerInvocation::CreateFromArgs(compiler.getInvocation(), words,
                                                   compiler.getDiagnostics());
}

int main(int count, const char **words) {
  register_back_ends();
  clang::CompilerInstance compiler;
  if (!configure(compiler, {words + 1, words + count}))
    return 2;
  return clang::ExecuteCompilerInvocation(&compiler) ? 0 : 1;
}
