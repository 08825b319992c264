from talking.avatar.train.run import TRAINER

TRAINER.main()
