/* Answers the shells' completion scripts. */
#ifndef SEKALI_CLI_COMPLETE_H
#define SEKALI_CLI_COMPLETE_H

int complete_main(int argc, char **argv);

#endif
