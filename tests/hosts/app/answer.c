// usage: answer MODEL FOLDER_OF_BACKENDS. Prints the word after a prompt, and how many matmuls ran on HVX.
#include <hexatile.h>
#include <llama.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 3 || hexatile_set_option("compute", "npu") || hexatile_set_option("simulate", "sm8750"))
    return 1;
  ggml_backend_load_all_from_path(argv[2]);
  struct llama_model* model =
      hexatile_register() ? llama_model_load_from_file(argv[1], llama_model_default_params()) : 0;
  struct llama_context* context = llama_init_from_model(model, llama_context_default_params());
  llama_token tokens[16];
  char word[64] = "";
  if (!context) return 1;
  const struct llama_vocab* words = llama_model_get_vocab(model);
  llama_decode(context,
               llama_batch_get_one(tokens, llama_tokenize(words, "Rome, Italy. Berlin, Germany. Paris,", 36,
                                                          tokens, 16, 1, 0)));
  llama_token_to_piece(words, llama_sampler_sample(llama_sampler_init_greedy(), context, -1), word, 63, 0, 0);
  printf("%s %lld\n", word, (long long)hexatile_counter("matmuls.hvx"));
}
