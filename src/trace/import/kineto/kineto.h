/* The PyTorch profiler's JSON, from 2020 on, for CUDA and ROCm. */
#pragma once

#include "trace/import/builder.h"
#include "trace/import/json/lexer.h"

/* Reads all of LEXER into a started BUILDER. Fails with ERROR_NOT_A_PROFILE on a log or on other
 * JSON. Errors do not name the file. */
int kineto_read(struct import_builder *builder, struct lexer *lexer);
