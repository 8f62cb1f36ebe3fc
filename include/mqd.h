/* The MPI Message Queue Dumping interface, version 1.0 of the MPI Forum's document, compatibility level 2. */
#ifndef MQDUMP_MQD_H
#define MQDUMP_MQD_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { MQS_INTERFACE_COMPATIBILITY = 2 };
enum { MQS_INVALID_PROCESS = -1 };
enum { mqs_ok = 0, mqs_no_information = 1, mqs_end_of_list = 2, mqs_first_user_code = 100 };

typedef enum { mqs_lang_c = 'c', mqs_lang_cplus = 'C', mqs_lang_f77 = 'f', mqs_lang_f90 = 'F' } mqs_lang_code;
typedef enum { mqs_pending_sends, mqs_pending_receives, mqs_unexpected_messages } mqs_op_class;
typedef enum { mqs_st_pending, mqs_st_matched, mqs_st_complete } mqs_status;

typedef unsigned long mqs_taddr_t;
typedef long mqs_tword_t;

/* Defined by the debugger, opaque to the plug-in. */
typedef struct mqs_image mqs_image;
typedef struct mqs_process mqs_process;
typedef struct mqs_type mqs_type;

/* Defined by the plug-in, opaque to the debugger. */
typedef struct mqs_image_info mqs_image_info;
typedef struct mqs_process_info mqs_process_info;

typedef struct {
    int short_size;
    int int_size;
    int long_size;
    int long_long_size;
    int pointer_size;
} mqs_target_type_sizes;

typedef struct {
    mqs_taddr_t unique_id;
    mqs_tword_t local_rank;
    mqs_tword_t size;
    char name[64];
} mqs_communicator;

/* Lengths are bytes. The actual_ members hold for sends and for matched operations. */
typedef struct {
    int status;
    mqs_tword_t desired_local_rank;
    mqs_tword_t desired_global_rank;
    int tag_wild;
    mqs_tword_t desired_tag;
    mqs_tword_t desired_length;
    int system_buffer;
    mqs_taddr_t buffer;
    mqs_tword_t actual_local_rank;
    mqs_tword_t actual_global_rank;
    mqs_tword_t actual_tag;
    mqs_tword_t actual_length;
    char extra_text[5][64];
} mqs_pending_operation;

typedef struct {
    void* (*mqs_malloc_fp)(size_t size);
    void (*mqs_free_fp)(void* memory);
    void (*mqs_dprints_fp)(const char* text);
    char* (*mqs_errorstring_fp)(int code);
    void (*mqs_put_image_info_fp)(mqs_image* image, mqs_image_info* info);
    mqs_image_info* (*mqs_get_image_info_fp)(mqs_image* image);
    void (*mqs_put_process_info_fp)(mqs_process* process, mqs_process_info* info);
    mqs_process_info* (*mqs_get_process_info_fp)(mqs_process* process);
} mqs_basic_callbacks;

typedef struct {
    void (*mqs_get_type_sizes_fp)(mqs_process* process, mqs_target_type_sizes* sizes);
    int (*mqs_find_function_fp)(mqs_image* image, char* name, mqs_lang_code language, mqs_taddr_t* address);
    int (*mqs_find_symbol_fp)(mqs_image* image, char* name, mqs_taddr_t* address);
    mqs_type* (*mqs_find_type_fp)(mqs_image* image, char* name, mqs_lang_code language);
    int (*mqs_field_offset_fp)(mqs_type* type, char* member);
    int (*mqs_sizeof_fp)(mqs_type* type);
} mqs_image_callbacks;

typedef struct {
    int (*mqs_get_global_rank_fp)(mqs_process* process);
    mqs_image* (*mqs_get_image_fp)(mqs_process* process);
    int (*mqs_fetch_data_fp)(mqs_process* process, mqs_taddr_t address, int size, void* buffer);
    void (*mqs_target_to_host_fp)(mqs_process* process, const void* in, void* out, int size);
} mqs_process_callbacks;

#pragma GCC visibility push(default)

char* mqs_version_string(void);
int mqs_version_compatibility(void);
int mqs_dll_taddr_width(void);
void mqs_setup_basic_callbacks(const mqs_basic_callbacks* callbacks);
char* mqs_dll_error_string(int code);

int mqs_setup_image(mqs_image* image, const mqs_image_callbacks* callbacks);
int mqs_image_has_queues(mqs_image* image, char** message);
void mqs_destroy_image_info(mqs_image_info* info);

int mqs_setup_process(mqs_process* process, const mqs_process_callbacks* callbacks);
int mqs_process_has_queues(mqs_process* process, char** message);
void mqs_destroy_process_info(mqs_process_info* info);

int mqs_update_communicator_list(mqs_process* process);
int mqs_setup_communicator_iterator(mqs_process* process);
int mqs_get_communicator(mqs_process* process, mqs_communicator* communicator);
int mqs_get_comm_group(mqs_process* process, int* world_ranks);
int mqs_next_communicator(mqs_process* process);

int mqs_setup_operation_iterator(mqs_process* process, int queue);
int mqs_next_operation(mqs_process* process, mqs_pending_operation* operation);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
