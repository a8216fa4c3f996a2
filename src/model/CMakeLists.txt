weir_library(model FOLDERS analysis/advise analysis/breakdown analysis/compare
             analysis/critical_path analysis/races analysis/sites graph graph/build graph/select
             graph/steps sim sim/excerpt sim/run_trace whatif whatif/spread
             USES weir_trace)
weir_embeds(sim/gpu_profile.c ../../profiles/h100.profile ../../profiles/h200.profile)
